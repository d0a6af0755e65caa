def test_a_wrong_subcommand_gets_the_right_ones(gateway):
    result = gateway.run("outbox", "retry", "5", check=False)
    assert result.returncode == 2 and "no command `retry` here. There are: list, resolve" in result.stderr
