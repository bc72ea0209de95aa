# A sample policy. It replaces the built-in one whole; docs/security.md has the rules.
profiles:
  # For a token that names no profile.
  default:
    tools: ["hb_list_*", hb_show_task, hb_health]

  # No toolsets, so the globs match board tools alone.
  builder:
    tools: ["hb_list_*", "hb_get_*", hb_show_task, hb_add_comment, hb_send_heartbeat, "events_*"]

  # Reads every chat, and changes nothing.
  archivist:
    toolsets: [messaging]
    tools: ["*"]
    read_only: true

  # Reads and replies, but answers no approval.
  assistant:
    toolsets: [messaging]
    tools: ["conversation*", "message*", attachments_fetch, channels_list, "events_*"]

  admin:
    toolsets: ["*"]
    tools: ["*"]
