package chatscope

import (
	"regexp"
	"sync"
)

// idForms are the references that Hermes's sender takes for a chat id, and
// perhaps a thread, by platform. It sends any other to the home channel.
var idForms = sync.OnceValue(func() map[string]*regexp.Regexp {
	const number, phone = `-?\d+`, `\+\d{7,15}`
	forms := map[string]*regexp.Regexp{}
	for platform, pattern := range map[string]string{
		"":         `(` + number + `)()`,
		"telegram": `(` + number + `)(?::(\d+))?|(@[A-Za-z]\w{4,31})`,
		"discord":  `(` + number + `)(?::(\d+))?`,
		"slack":    `([CGD][A-Z0-9]{8,})(?::([^\s:]+))?|(U[A-Z0-9]{8,}|@[\w.-]{1,80})`,
		"feishu":   `((?:oc|ou|on|chat|open)_[-A-Za-z0-9]+)(?::([-\w]+))?`,
		"matrix":   `([!@]\S+?)(?::(\$[^\s:]+))?`,
		"whatsapp": `([\w-]+@(?:g\.us|s\.whatsapp\.net|lid|broadcast|newsletter)|` + phone + `|` + number + `)()`,
		"signal":   `(group:\S+|` + phone + `|` + number + `)()`,
		"sms":      `(` + phone + `|` + number + `)()`,
		"photon":   `(any;-;\+\d{6,}|` + phone + `|` + number + `)()`,
		"email":    `([\w.%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,})()`,
		"xmpp":     `(\S+@\S+)()`,
		"ntfy":     `([\w-]{1,64})()`,
		"weixin":   `((?:wxid|gh|v\d+|wm|wb)_[\w-]+|[\w.-]+@chatroom|filehelper)()`,
		"yuanbao":  `((?:group|direct):[^:\s]+)()`,
	} {
		forms[platform] = regexp.MustCompile(`^(?:` + pattern + `)$`)
	}
	return forms
})

// ParseID reads what follows "platform:" in a target, if it has the form of that platform's ids.
func ParseID(platform, reference string) (Chat, bool) {
	form := idForms()[platform]
	if form == nil {
		form = idForms()[""]
	}
	groups := form.FindStringSubmatch(reference)
	if groups == nil {
		return Chat{}, false
	}
	if groups[1] == "" {
		groups[1] = reference // a person's handle
	}
	return Chat{Platform: platform, ID: groups[1], ThreadID: groups[2]}, true
}

// Whole returns the chat without its thread, where Hermes posts if the thread does not exist.
func (c Chat) Whole() Chat {
	c.ThreadID = ""
	return c
}

// AllowsUnlisted is Allows for a chat that Hermes has not listed, which could
// be a denied one under another name, such as a handle for its number.
func (s Scope) AllowsUnlisted(chat Chat) bool {
	// Discord posts to a thread by its own id, whichever channel is named with it.
	if s.Restricted() && chat.Platform == "discord" && chat.ThreadID != "" {
		return false
	}
	return s.Allows(chat) && s.Allows(chat.Whole()) && !s.deniesOn(chat.Platform)
}
