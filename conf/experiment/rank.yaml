# Error and curvature against rank. Each case tries ranks 1 to `top`; `planted` is the true one.
cases:
  toy: {top: 10, planted: 3}
  basin: {top: 10, planted: 3}
  bass: {top: 16, planted: 11}
  orl: {top: 16, planted: null}
loss: ls
solver: auto
max_iter: 300
quick:
  cases: {toy: {top: 5, planted: 3}, basin: {top: 5, planted: 3}}
  max_iter: 30
