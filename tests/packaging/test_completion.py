"""In the shells themselves."""

import subprocess

import pytest

BASH = """source <(ferry completion bash)
read -ra COMP_WORDS <<< "$0"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
_ferry; echo "${COMPREPLY[@]}"
"""
# As zsh's bashcompinit calls a function, but for the terminal.
ZSH = """autoload -U compinit && compinit -uD; source <(ferry completion zsh)
words=(${=0}); CURRENT=$#words
compadd() { print -r -- ${(M)matches:#$words[-1]*} }; compset() { : }; _default() { : }
${=_comps[ferry]}; true
"""
FISH = "ferry completion fish | source; complete --do-complete $argv[1]"


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("ferry com", ["compile", "completion"]),
        ("ferry token re", ["revoke"]),
        ("ferry token create --ow", ["--owner"]),
        ("ferry run bench --to", ["--token-file", "--top"]),
    ],
)
def test_commands_and_flags_are_completed(shell, line, words, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    script = {"bash": BASH, "zsh": ZSH, "fish": FISH}[shell]
    printed = subprocess.check_output([shell, "-c", script, line], text=True, cwd=tmp_path)
    assert sorted(set(printed.split())) == words


def test_another_shell_is_refused(cli):
    assert "use bash, zsh or fish" in cli("completion", "csh", status=2).stderr
