from pipeline.execution.monitor import DurationEstimator


def list_messages(total_seconds, compile_seconds=30):
    estimator = DurationEstimator()
    progress = [(0, 0), *((t / total_seconds, compile_seconds + t) for t in range(1, 60))]
    return list(filter(None, (estimator.record_progress(*pair) for pair in progress)))


def test_long_work_gets_one_estimate_that_ignores_compilation():
    (message,) = list_messages(3 * 86_400)
    assert "about 3 more days" in message


def test_short_work_gets_no_estimate():
    assert list_messages(500) == []
