# Nonnegative tensor train; the rank gives the bonds between neighbouring modes.
name: tt
rank: ${oc.select:dataset.ranks.train,null}
