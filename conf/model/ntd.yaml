# Nonnegative Tucker: a dense core and a factor per mode.
name: ntd
rank: ${oc.select:dataset.ranks.tucker,null}
theta: null
unfold: false
