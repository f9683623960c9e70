# Each target carries on where it stopped. ARGS='...' passes more words.
NTDLAB ?= ntdlab
RUN := $(NTDLAB) --config-dir .

.PHONY: figure sweep search ui

figure:
	$(RUN) experiment=comparison $(ARGS)

sweep:
	$(RUN) sweep=power $(ARGS)

search:
	$(RUN) -m hydra/sweeper=optuna hydra.sweeper.n_trials=8 dataset=peaks model=ntf max_iter=100 \
		solver=damped 'solver.power=interval(0.3,1.9)' seed=0,1 $(ARGS)

ui:
	$(NTDLAB) ui $(ARGS)
