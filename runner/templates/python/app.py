from dataclasses import dataclass

from jobwick import Context, export, schema


@dataclass
class Greeting:
    name: str = "world"


# `schema` publishes the payload's type, so that `jobwick send` refuses one that does not fit.
@schema
def greet(cx: Context, greeting: Greeting) -> str:
    print(f"attempt {cx.attempt} of job {cx.job_id}")
    return f"Hello, {greeting.name}!"


WitWorld = export({"__NAME__": greet})
