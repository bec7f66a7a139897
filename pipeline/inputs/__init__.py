"""What users supply: options, files, secrets and code."""
