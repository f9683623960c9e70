# Compression against error. The ranks give each model about 2,500 to 40,000 parameters.
loss: ls
solver: auto
max_iter: 400
spacing: 2    # pixels per atom of the structured CP's spline dictionaries
# The compression ratios at which the claims read the curves: the range that all five cover.
ratios: {faces: [25, 50, 100, 200, 350], pines: [110, 200, 400, 800, 1400]}
ranks:
  faces:
    ntf: [5, 10, 20, 40, 80]
    ntd: [[6, 6, 4], [10, 10, 8], [14, 14, 14], [20, 20, 22], [26, 26, 35]]
    tt: [[4, 4], [7, 6], [10, 11], [14, 18], [20, 29]]
    triple: [[6, 6, 4], [10, 10, 9], [16, 16, 16], [22, 22, 28], [30, 30, 48]]
    structured: [5, 11, 22, 45, 90]
  pines:
    ntf: [5, 10, 20, 40, 80]
    ntd: [[6, 6, 3], [13, 13, 3], [23, 23, 4], [39, 39, 5], [60, 60, 6]]
    tt: [[4, 3], [8, 3], [13, 4], [21, 5], [34, 7]]
    triple: [[6, 6, 3], [13, 13, 4], [26, 26, 4], [46, 46, 5], [76, 76, 6]]
    structured: [7, 14, 29, 58, 116]
sizes: 5      # how many of each model's ranks to fit, from the smallest
quick: {max_iter: 3, sizes: 1}
