"""`stack completion`"""

import argparse
from collections.abc import Iterator
from typing import Any

EXAMPLES = """examples:
  eval "$(stack completion bash)"    # in ~/.bashrc
  eval "$(stack completion zsh)"     # in ~/.zshrc"""

ZSH = """(( $+functions[compdef] )) || { autoload -U compinit && compinit; }
autoload -U bashcompinit && bashcompinit
"""

# Where nothing matches, `-o default` offers file names.
BASH = """_stack() {{
    local typed="${{COMP_WORDS[COMP_CWORD]}}" line=" " options="" values="" i
    for ((i = 1; i < COMP_CWORD; i++)); do line="$line${{COMP_WORDS[i]}} "; done
    case "$line" in
{cases}
    esac
    case "$typed" in -*) values="$options" ;; esac
    COMPREPLY=($(compgen -W "$values" -- "$typed"))
}}
complete -o default -F _stack stack scripts/stack ./scripts/stack"""


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser("completion", help="print a shell's completion script", epilog=EXAMPLES)
    parser.add_argument("shell", choices=["bash", "zsh"])
    parser.set_defaults(run_anywhere=run)


def run(args: argparse.Namespace) -> int:
    from stackctl.main import parser  # It imports this module.

    cases = "\n".join(f"        {case} ;;" for case in _cases(parser(), " "))
    print((ZSH if args.shell == "zsh" else "") + BASH.format(cases=cases))
    return 0


def _cases(parser: argparse.ArgumentParser, line: str) -> Iterator[str]:
    """The branches for a command line that begins with `line`, the most specific first."""
    options: list[str] = []
    values: list[str] = []
    for action in parser._actions:  # argparse has no public way to list them.
        options += [option for option in action.option_strings if option.startswith("--")]
        choices = [str(choice) for choice in action.choices or ()]
        if isinstance(action.choices, dict):
            for name, command in action.choices.items():
                yield from _cases(command, f"{line}{name} ")
        if not action.option_strings:
            values += choices
        elif choices:
            yield f'"{line}"*"{action.option_strings[-1]} ") values="{" ".join(choices)}"'
    yield f'"{line}"*) options="{" ".join(options)}" values="{" ".join(values)}"'
