from jaxrl_div.cli import app

app(prog_name="jaxrl-div")
