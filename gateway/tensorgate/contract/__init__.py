"""The tensor contract. Workers import `dtypes`, `spec` and `samples`, which need only numpy."""
