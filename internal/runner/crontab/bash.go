package crontab

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// warnOfBash gives only a warning, since on some systems sh is bash.
func (p *parser) warnOfBash(job *Job, command script) {
	if !slices.Contains([]string{"sh", "dash"}, path.Base(job.Shell())) {
		return
	}
	form := ""
	syntax.Walk(command.File, func(node syntax.Node) bool {
		if form == "" {
			form = bashForm(node)
		}
		return form == ""
	})
	switch form {
	case "":
	case "&>", "&>>":
		p.warn("%s is for bash; where sh is dash, it puts the command in the background and redirects nothing; write %s FILE 2>&1, or set SHELL=/bin/bash above", form, form[1:])
	default:
		p.warn("%s is for bash, and the job's shell may not know it; set SHELL=/bin/bash above", form)
	}
}

// bashForm names what dash lacks, in fixed words so as to repeat nothing of the command.
func bashForm(node syntax.Node) string {
	switch node := node.(type) {
	case *syntax.Redirect:
		if slices.Contains([]syntax.RedirOperator{syntax.RdrAll, syntax.AppAll, syntax.WordHdoc}, node.Op) {
			return node.Op.String()
		}
		if node.Op == syntax.DplOut && strings.Trim(node.Word.Lit(), "0123456789-") != "" {
			return ">& before a file"
		}
	case *syntax.BinaryCmd:
		if node.Op == syntax.PipeAll {
			return "|&"
		}
	case *syntax.TestClause:
		return "[[ … ]]"
	case *syntax.ArithmCmd, *syntax.CStyleLoop:
		return "(( … ))"
	case *syntax.LetClause:
		return "let"
	case *syntax.ProcSubst:
		return "<( … ) or >( … )"
	case *syntax.ArrayExpr:
		return "an array"
	case *syntax.DeclClause:
		if name := node.Variant.Value; name == "declare" || name == "typeset" {
			return name
		}
	case *syntax.SglQuoted:
		if node.Dollar {
			return "$'…'"
		}
	case *syntax.ParamExp:
		return bashExpansion(node)
	case *syntax.ArithmExp:
		if usesRandom(node) {
			return "$RANDOM"
		}
	case *syntax.CallExpr:
		return bashCall(node)
	}
	return ""
}

func bashExpansion(param *syntax.ParamExp) string {
	caseChanges := []syntax.ParExpOperator{syntax.UpperFirst, syntax.UpperAll, syntax.LowerFirst, syntax.LowerAll}
	switch {
	case param.Param != nil && param.Param.Value == "RANDOM":
		return "$RANDOM"
	case param.Slice != nil, param.Repl != nil, param.Index != nil, param.Excl, param.Exp != nil && slices.Contains(caseChanges, param.Exp.Op):
		return "this kind of ${…}"
	}
	return ""
}

// usesRandom finds the variable in arithmetic, where it needs no $.
func usesRandom(sum *syntax.ArithmExp) (uses bool) {
	syntax.Walk(sum, func(node syntax.Node) bool {
		word, isWord := node.(*syntax.Word)
		uses = uses || isWord && word.Lit() == "RANDOM"
		return !uses
	})
	return uses
}

func bashCall(call *syntax.CallExpr) string {
	words := unquote(call.Args)
	switch {
	case len(words) == 0:
	case slices.Contains([]string{"source", "pushd", "popd", "shopt", "disown"}, words[0]):
		return words[0]
	case words[0] == "set" && slices.Contains(words, "pipefail"):
		return "pipefail"
	case (words[0] == "[" || words[0] == "test") && slices.Contains(words, "=="):
		return "== in a test"
	case words[0] == "echo" && len(words) > 1 && words[1] == "-e":
		return "echo -e"
	case slices.ContainsFunc(call.Args, hasBraceList):
		return "{a,b} or {1..3}"
	}
	return ""
}

func hasBraceList(word *syntax.Word) bool {
	split := *word // SplitBraces replaces the parts
	syntax.SplitBraces(&split)
	return slices.ContainsFunc(split.Parts, func(part syntax.WordPart) bool {
		_, isList := part.(*syntax.BraceExp)
		return isList
	})
}
