"""The only importer of Hydra's composition API."""
