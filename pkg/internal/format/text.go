package format

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// BOM is the byte order mark that Windows editors put first.
const BOM = "\ufeff"

// Newline returns the line ending that a document uses.
func Newline(doc string) string {
	if strings.Contains(doc, "\r\n") {
		return "\r\n"
	}
	return "\n"
}

// LineAt returns the number of the line that holds a byte offset.
func LineAt(doc string, offset int) int { return 1 + strings.Count(doc[:min(offset, len(doc))], "\n") }

func isBlank(doc string) bool { return strings.TrimSpace(strings.TrimPrefix(doc, BOM)) == "" }

// editBody keeps a document's byte order mark, and its lack of a final newline.
func editBody(doc string, edit func(body string) string) string {
	body := strings.TrimPrefix(doc, BOM)
	mark := doc[:len(doc)-len(body)]
	if body == "" || strings.HasSuffix(body, "\n") {
		return mark + edit(body)
	}
	return mark + strings.TrimSuffix(edit(body+Newline(doc)), Newline(doc))
}

// oddity names what an editor or a web page has put in a line that no parser takes, and that is hard to see.
func oddity(line string) string {
	if !utf8.ValidString(line) {
		return "the line is not UTF-8; save the file as UTF-8"
	}
	for _, r := range strings.TrimSuffix(line, "\r") {
		switch {
		case r == '\r':
			return "the line ends in CR alone; save the file with LF or CRLF"
		case strings.ContainsRune("‘’“”„", r):
			return fmt.Sprintf("the line has the curly quote %c; type a straight one", r)
		case r > unicode.MaxASCII && unicode.In(r, unicode.Zs, unicode.Cf):
			return fmt.Sprintf("the line has the invisible character %U; delete it, or type a plain space", r)
		}
	}
	return ""
}

// lineOf returns a line by its number, or nothing.
func lineOf(doc string, number int) string {
	for line := range strings.SplitSeq(strings.TrimPrefix(doc, BOM), "\n") {
		if number--; number == 0 {
			return line
		}
	}
	return ""
}

// unparsable words a parser's complaint about a line.
func unparsable(doc string, line int, language, complaint string) *SyntaxError {
	return &SyntaxError{line, "not valid " + language + ": " + cmp.Or(oddity(lineOf(doc, line)), complaint)}
}
