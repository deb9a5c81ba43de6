"""A pipeline and a function on real files, driven through random histories and held to a run from scratch."""
