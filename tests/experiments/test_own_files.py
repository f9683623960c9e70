"""What the command says of a user's file."""

from pathlib import Path

import numpy as np

import ntdlab

WORDS = "dataset=file dataset.path=x.csv model=nmf model.rank=1 pictures=false"


def test_the_summary_says_how_the_file_was_read(lab):
    Path("x.csv").write_text("Study\nid,a,b\nx,1,2\ny,2,4\nTotal,3,6\n")
    Path("atoms.csv").write_text("id,p,q\nb,2,0\na,1,1\n")
    printed = lab(f"{WORDS} +model.structure.1={{kind:dictionary,path:atoms.csv}}")
    for text in (printed, (lab.runs()[-1].folder / "summary.txt").read_text()):
        assert "Read x.csv as 2 x 2\n  id: x, y\n  column: a, b" in text
        assert "'Study'" in text and "the row 'Total'" in text
    assert lab.runs()[-1].fit.atom_table(1)[0].idxmax() == "p"


def test_options_are_named_as_they_are_typed_and_the_file_is_quoted_as_it_is(lab):
    Path("x.csv").write_text("my header=1,7,2\ny,1,5\n")
    message = lab(WORDS, status=1)
    assert "'my header=1'" in message and "give dataset.header=True" in message
    assert "2 x 2" in lab(f"{WORDS} dataset.header=false")


def test_column_major_images_are_drawn_upright(rng):
    image = rng.random((3, 5))
    fit = ntdlab.decompose(np.outer(image.ravel("F"), [1, 2]), "nmf", 1)
    (drawn,) = ntdlab.plots.basis_images(fit, (3, 5), order="columns")
    np.testing.assert_allclose(drawn / drawn.max(), image / image.max(), rtol=1e-5)
