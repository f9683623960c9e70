"""Storage. Only this package touches the data: it takes small arrays and returns small results."""
