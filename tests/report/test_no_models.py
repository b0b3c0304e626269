import subprocess
import sys


def test_importing_all_of_report_imports_no_torch():
    code = """
import importlib, pkgutil, sys, topicap.report
for module in pkgutil.iter_modules(topicap.report.__path__, "topicap.report."):
    importlib.import_module(module.name)
print("topicap.report.page" in sys.modules, "torch" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "True False\n", done.stderr
