name: hermes-mcp
description: Lets hermes-mcp see and answer approvals, and send through the live adapters.
events: ["gateway:startup"]
