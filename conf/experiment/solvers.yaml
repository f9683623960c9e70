# The slides' solvers: their paths on two variables, and error against time on real data.
problem: dataset=orl model=ntf model.rank=30
loss: ls
solvers:
  bcd: solver=bcd momentum=false
  bcd with momentum: solver=bcd momentum=true
  pgd: solver=pgd
  als: solver=als
  mu: solver=mu
  auto: solver=auto
seconds: 2.5
seeds: 3
within: 0.05  # a solver has arrived when its error is within this share of the least seen
quick: {problem: dataset=orl model=ntf model.rank=5, seconds: 0.1, seeds: 1}
