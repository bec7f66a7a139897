import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pipeline.simulation.streams import Stream, generate_states


@given(st.integers(0, 2**40), st.integers(0, 9000), st.integers(1, 9000))
def test_states_are_consecutive_words_of_one_generator_for_each_stream(seed, start, count):
    states = generate_states(seed, range(start, start + count))
    for stream in Stream:
        generator = np.random.PCG64(np.random.SeedSequence(seed, spawn_key=(int(stream),)))
        expected = generator.random_raw((start + count, 4))[start:]
        np.testing.assert_array_equal(states[:, stream], expected)
