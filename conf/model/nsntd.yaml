# Nonsmooth nonnegative Tucker: a larger theta gives sparser blocks.
name: nsntd
rank: ${oc.select:dataset.ranks.tucker,null}
theta: 0.5
unfold: false
