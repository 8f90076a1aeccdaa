package host

import (
	"encoding/json"
	"io/fs"
	"unicode/utf8"
)

// File is the whole state of one path. The zero value is a path with nothing at it.
type File struct {
	Exists bool        `json:"exists"`
	Data   Text        `json:"data,omitempty"`
	Link   string      `json:"link,omitempty"`
	Mode   fs.FileMode `json:"mode,omitempty"`
}

// WithData returns the file with other content, as a new one if it is absent.
func (f File) WithData(data string) File {
	if !f.Exists || f.Link != "" {
		f = File{Exists: true, Mode: 0o644}
	}
	f.Data = Text(data)
	return f
}

// Text is any bytes. It is stored as a JSON string, which a person can read,
// unless it is not UTF-8, which a JSON string would corrupt.
type Text string

type encodedText struct {
	Base64 []byte `json:"base64"`
}

// MarshalJSON implements json.Marshaler.
func (t Text) MarshalJSON() ([]byte, error) {
	if utf8.ValidString(string(t)) {
		return json.Marshal(string(t))
	}
	return json.Marshal(encodedText{[]byte(t)})
}

// UnmarshalJSON implements json.Unmarshaler.
func (t *Text) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, (*string)(t))
	}
	var encoded encodedText
	err := json.Unmarshal(data, &encoded)
	*t = Text(encoded.Base64)
	return err
}
