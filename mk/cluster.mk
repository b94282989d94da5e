.PHONY: test-cluster bench-scale

# Needs Open MPI and iproute2, and root for the network namespaces. A test says what it lacks when it skips.
test-cluster: $(DEV)
	$(PYTHON) -m pip install --quiet 'ray[train]'
	$(PYTHON) -m pytest -m cluster -rs

bench-scale: $(DEV)
	$(PYTHON) benchmarks/scale.py
	$(PYTHON) benchmarks/growth.py
	$(PYTHON) benchmarks/straggler.py
