"""The only importer of the HTCondor bindings."""
