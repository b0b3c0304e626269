"""Tables, figures and the HTML report, made from the files of finished runs.

Nothing in this package runs a model or imports torch. Whatever needs a model is a stage in `pipeline/`.
"""
