"""Agent Skills: folders with a SKILL.md that steer a recall. Their scripts are never run."""
