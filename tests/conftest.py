from hypothesis import HealthCheck, settings

# The same few examples on every run. The first call of a kernel may have to compile it.
settings.register_profile(
    "partwise",
    max_examples=30,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("partwise")
