"""The OneFlow backend: Modules, Graphs, saved graphs and `global_function` jobs, on OneFlow 0.9."""
