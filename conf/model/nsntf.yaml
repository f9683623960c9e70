# Nonsmooth nonnegative CP: a larger theta gives sparser factors.
name: nsntf
rank: ${oc.select:dataset.ranks.cp,null}
theta: 0.5
unfold: false
