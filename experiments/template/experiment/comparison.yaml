module: method
problem: dataset=peaks model=ntf initializer=nearly_flat
methods:
  plain: solver=mu
  damped: solver=damped solver.power=0.5
  bolder: solver=damped solver.power=1.4
iterations: 100
seeds: 3
quick: {seeds: 1, iterations: 20}
