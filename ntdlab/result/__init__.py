"""A fit's data, and what is made from it: coefficients of new samples, files, TensorLy's types."""
