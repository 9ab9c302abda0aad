"""Many cases in one folder of results, on this computer's cores or on a Dask cluster."""
