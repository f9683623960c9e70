experiment:
  name: fig3
  seeds: 1
  iterations: 20
  theta: 0.8
  noise: 0.3
quick: true
project: ntdlab
