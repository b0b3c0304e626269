"""One function a stage of the workflow: it reads a frozen job and fills its folder."""
