from pipeline.analysis.results import Confirmation, Estimate
from pipeline.reporting.text.notes import describe_confirmation


def test_a_reversed_confirmation_gives_the_scores_in_the_order_of_its_names():
    one, two, three, four = (Estimate(value, None, None, (), 1) for value in (1, 2, 3, 4))
    confirmation = Confirmation(
        "task", "score", ("a", "b"), (four, three), (one, two), False, 0, ""
    )
    text = describe_confirmation(confirmation)
    assert text.endswith("b is ahead of a. Their score is 2 and 1; it was 3 and 4.")
