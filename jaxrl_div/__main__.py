"""Run the command as `python -m jaxrl_div`."""

from jaxrl_div.cli import app

app(prog_name="jaxrl-div")
