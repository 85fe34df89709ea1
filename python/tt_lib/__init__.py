"""The host-side helpers of upstream's older package, which tests and models still import."""
