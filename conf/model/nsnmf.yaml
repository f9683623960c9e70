# Nonsmooth NMF: a larger theta gives sparser factors.
name: nsnmf
rank: ${oc.select:dataset.ranks.matrix,null}
theta: 0.5
unfold: true
