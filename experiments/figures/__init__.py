"""The figures: a module and a config file each, run by ``ntdlab experiment=NAME``.

``conf/experiment/NAME.yaml`` holds the figure's settings, free in form, which a command may change
(``experiment.seeds=5``). Three keys are special::

    seeds: 20
    quick: {seeds: 3}   # replaces settings under `quick=true`
    in_all: false       # leaves the figure out of `experiment=figures`
    module: my_figure   # imports this instead of ntdlab.experiments.figures.NAME

``NAME.py`` has two functions::

    def run(study: Study) -> dict[str, DataFrame | ndarray]:
        seeds = range(study.settings.seeds)
        runs = study.fits(f"dataset=toy model=nsntf model.theta=0.8 seed={s}" for s in seeds)
        return {"scores": DataFrame(run.metrics for run in runs), "factor": runs[0].fit.factors[0]}

    def draw(stored: Stored) -> Figure | dict[str, Figure]:
        ...  # from stored["scores"], stored["factor"], stored.settings and stored.quick alone

``run`` fits through the `Study`, in the words of the command line, so that each fit is a tracked
child of the figure's run and can be repeated alone. ``name=...`` among the words names it.

- ``study.fit(command, callback=None)`` fits here, and ``study.fits(commands)`` in a worker process
  per core, which take a few seconds to start. Each fit gives a `Run`, with ``.fit``, ``.metrics``,
  ``.run_id`` and ``.folder`` (a start for ``initializer=saved initializer.path=FOLDER``).
- ``study.data(command)`` is what that command would fit: ``.x``, ``.clean``, ``.mask`` and the true
  ``.factors``. The matrix models get it unfolded, features x samples.
- ``study.dataset(name, x, mask=..., clean=...)`` returns the words that fit an array of your own,
  and ``study.keep(name, array)`` the path of any other array that a command needs.

What ``run`` returns is stored with the parent run, and ``draw`` reads it back from there, so
``redraw=latest`` or ``redraw=RUN_ID`` needs no fit. Tables need text column names, lose their index
in CSV, and must hold no path. The output, under results/ or with ``quick=true`` results/quick/, is

- ``figures/NAME.png``, or ``NAME_KEY.png`` for each figure of a dict (key ``""`` gives NAME.png);
- ``tables/NAME_KEY.csv`` for each table whose key does not start with an underscore;
- ``tables/NAME_runs.csv``, the ids of the parent run and its children;
- whatever ``report.write(folder)`` then makes of the tables in that folder.
"""
