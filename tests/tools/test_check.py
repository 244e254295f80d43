"""`cuelist check`."""

from cuelist._tools import self_check
from cuelist._tools.cli.main import main


def test_this_device_passes(device, capsys):
    code, report = main(["check", "--device", device]), capsys.readouterr().out
    assert code == 0, report
    assert "FAILED" not in report and report.count("\nok") > (25 if device == "cpu" else 50)


def test_a_mismatch_is_shown_and_exits_with_1(monkeypatch, capsys):
    wrong = self_check.SelfCheck("planted", lambda x: x * 2, lambda x: x * 2.001, [(9,)])
    monkeypatch.setattr(self_check, "_checks", lambda is_cpu: [wrong])
    assert main(["check", "--device", "cpu"]) == 1
    assert "FAILED  planted" in capsys.readouterr().out
