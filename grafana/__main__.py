from pathlib import Path

from grafana.boards import BOARDS

for board in BOARDS:
    (Path(__file__).with_name("dashboards") / f"{board.uid}.json").write_text(board.to_json())
