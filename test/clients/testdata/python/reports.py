"""The user's own code, which the Lambda in docs/once.md imports."""

faults, while_sending = [], []


def send_reports(epoch):
    if faults:
        raise faults.pop()
    print(f"sending under epoch {epoch}")
    if while_sending:
        while_sending.pop()()
    return f"{epoch} sent"
