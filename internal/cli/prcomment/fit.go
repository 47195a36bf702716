package prcomment

import (
	"fmt"
	"strings"
)

// GitHub allows a comment 65,536 characters. Bytes are never fewer, however it counts.
const maxCommentBytes = 65536

const cutNotice = "\n%d more lines do not fit in a comment. The job summary has them.\n\n"

// fit drops whole lines from the end of a report's table, so that the verdict
// above it, the failures at its top and the lines below it all stay.
func fit(report string) string {
	if len(report) <= maxCommentBytes {
		return report
	}
	tail := len(report)
	for tail > 0 {
		start := strings.LastIndexByte(report[:tail-1], '\n') + 1
		if report[start] == '|' || len(report)-start > maxCommentBytes/2 {
			break
		}
		tail = start
	}
	room := maxCommentBytes - (len(report) - tail) - len(fmt.Sprintf(cutNotice, len(report)))
	head := strings.LastIndexByte(report[:room], '\n') + 1
	dropped := strings.Count(report[head:tail-1], "\n") + 1
	return report[:head] + fmt.Sprintf(cutNotice, dropped) + strings.TrimLeft(report[tail:], "\n")
}
