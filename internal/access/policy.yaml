# The built-in policy. A profile may call only the tools that match its globs,
# and those match only board tools unless it lists toolsets.
profiles:
  default:
    tools: [hb_health, hb_list_boards, hb_list_tasks, hb_show_task, "events_*"]
  planner: &planning
    tools: [hb_health, "hb_list_*", hb_show_task, "events_*", "hb_get_*", hb_tail_events, "hb_create_*", hb_import_spec,
            hb_assign_task, hb_complete_task, hb_block_task, hb_unblock_task, hb_archive_task, hb_add_comment,
            hb_link_tasks, hb_unlink_tasks, hb_specify_task, hb_dispatch_tasks]
  orchestrator: *planning
  builder:
    tools: [hb_health, "hb_list_*", hb_show_task, "events_*", "hb_get_*", hb_add_comment, hb_send_heartbeat]
  reviewer:
    tools: [hb_health, "hb_list_*", hb_show_task, "events_*", "hb_get_*", hb_tail_events]
  release:
    tools: [hb_health, "hb_list_*", hb_show_task, "events_*", "hb_get_*", hb_complete_task, hb_archive_task]
  reader:
    toolsets: ["*"]
    tools: ["*"]
    read_only: true
  admin:
    toolsets: ["*"]
    tools: ["*"]
