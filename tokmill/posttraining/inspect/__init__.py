"""`inspect`: which trainers a dataset suits."""
