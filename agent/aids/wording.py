"""The English in which tasks are asked for. In the text that these match, § stands before each path that exists."""

import re


def _pattern(text: str) -> re.Pattern[str]:
    """Compile a pattern in which a tilde stands for a space, and real whitespace only lays it out."""
    return re.compile(text.replace("~", r"\ "), re.IGNORECASE | re.VERBOSE)


MARKED_FILE = _pattern(r"§ (?: [\w/-]*\.\w | (?-i:[A-Z]) )")
"""This does not match a plain word such as `tests`, which may only happen to be a folder's name."""

# Requests and questions

_POLITE = r"""(?: (?:can|could|would|will)~(?:you|we)(?:~mind)? | is~it~possible~to | mind(?=~\w+ing) | please | pls
    | let.s | (?:i|we)~(?:need|want)(?:~you)?~to | i.d~like(?:~you)?~to )"""
_LEAD = rf"(?: {_POLITE} | hey|hi|ok|okay|so|now|just|also|then|go~ahead|and|but|kindly|quickly )"
_CLAUSE = rf"(?: ^ | [.?!;:,]~ | ~-~ | ~(?:and|so|then)~ | \b{_POLITE}~ ) (?: {_LEAD} ,?~ ){{0,4}} §?"
_ASKING = r"""(?: explain|describe|summari[sz]e|review|list|show(?!~\d)|tell(?:ing)?|remind|count|look~up|find~out
    | (?:check|see)~(?:wh\w+|if|how) )\b"""
_CHANGING = r"""(?: add|adjust|allow|append|bump|cap|change|comment~out|correct|decrease|delete|disable|double|drop|edit
    |enable|fill~in|fix|get~rid|halve|ignore|implement|increase|insert|lower|make(?!~sure|~an?~)|mend|modify|pin|point
    |put|raise|reduce|remove|repair|replace|return|rewrite|set|strip|swap|switch|take~\S+~out|turn|uncomment|update
    |upgrade | (?:clean|sort)~(?:it|that|this)~(?:up|out)
    | (?:write|define|create|need|want|like)~an?~(?:\S+~)?(?:function|method|class) )\b"""

REQUEST = _pattern(
    rf"""(?: ^ | [.?!;]~ | ~and~(?=\w+~(?:it|them|the)\b) ) (?: {_CHANGING} | (?:create|write|rename|move)\b )
    | \b{_POLITE} ,?~ (?! {_LEAD}\b | {_ASKING} ) \w"""
)
HANDS_OFF = _pattern(r"\b(?:don.t|do~not|without)~(?:chang|modify|edit|touch)\w*~any(?:thing|~files?)~?(?:[.!?,]|$)")
QUESTION = _pattern(
    rf"""\?(?:~|$) | (?: ^ | [.:]~ | \b{_POLITE}~ ) {_ASKING} | \btell~me~wh | \b(?:wonder|forget),?~(?:wh|how|does)
    | (?: ^ | [.:]~ ) (?: what(?:.?s)?|which|where(?:.s)?|who|why|how|does|is|are )~ | ,~what\b
    | (?: ^ | [.:]~ ) (?: i~(?:need|want) | give~me ) ~the~(?:number|total|sum|count|value|name)~of | \bto~know~wh"""
)
LOOKUP = _pattern(r"\b (?: what(?:.?s)?|which|where|when|who|explain|describe|summari[sz]e|look~up|how(?!~many) ) \b")
COUNTING = _pattern(
    r"""\b (?: how~(?:many|often|big|large) | count~(?:the|all|how|for|of) | (?:number|total|sum)~of
    | (?:larg|bigg|long|small)est | same | pass(?:es|ing)? ) \b"""
)

# Commands to run, and changes to a file's text

OPERATION = _pattern(
    rf"""{_CLAUSE} (?: (?:re-?)?run|execute|launch|(?:re)?start|reload|kill|(?:re|un)?install|(?:re)?build|compile
    |deploy|git|commit|push|pull|fetch|merge|rebase|stash|(?:un)?stage|tag|check|test|lint|format|(?:un)?zip|tar|archive
    |compress|extract|unpack|download|upload|ping|bring~up|spin~up|kick~off|apply|load|import|send|read|open|look|find
    |search|grep|print|compare|diff|use~\w+~to|write~(?:\w+~)?tests? )~ | ^§\./\S+$"""
)
CHANGE_REQUEST = _pattern(_CLAUSE + _CHANGING)
CHANGE = _pattern(
    rf"\b{_CHANGING} | \b(?: should|must|(?:needs|ought)~to|instead~of|rather~than|typo|let(?!.s) )\b | ^use~ | ->|→"
)

# New files

_NEW = r"(?: [\w./-]*\.[a-z][\w-]* | (?-i: [A-Z]\w+file | LICEN[CS]E | CODEOWNERS ) )"
_NO_SYMBOL = r"""(?= \. | \S+\.(?:md|txt|json|ya?ml|toml|ini|cfg|conf|py|js|ts|sh|csv|html|css)\b | \w+\b(?!\.\w)
    | \S+~file\b )"""
"""This rules out a name in code, such as `os.path`."""
_SOME = r"""(?: (?: the|an?|new|empty|short|small|tiny|little|quick|simple|basic|minimal|file|script|called|named|at|me
    |us ) [,:]?~ ){0,5}"""
_INTO = r"~(?:in|into|inside|under|at)\b"
CREATION = _pattern(
    rf"""\b (?: (?: create|write|generate|touch|new~(?:file|script)[,:]? ) ~{_SOME}
        | (?: add|make|start|draft|set~up|need|want|like|give|an? ) ~{_SOME} {_NO_SYMBOL} (?! \S+~(?:file~)?to\b ) )
    (?> (?P<name> {_NEW} | (?: (?<=named~) | (?<=called~) ) [\w-]+ ) )
    (?: (?:~file)? {_INTO} ~(?:the~)? §(?P<folder> (?> (?-i:[a-z]) [\w/-]* ) ) (?!\.\w)
        | (?! (?:~file)? (?: [(/-] | ~(?:extension|suffix)\b | {_INTO} (?!~the~(?:\w+~)?(?:root|top)) ) ) )"""
)

# Work on whole files. The file must be the verb's object or the sentence's subject, or a line of it may be meant.

_FILES = r"""(?: (?: the|this|that|my|our|both|old|unused|empty|stray|whole|file|folder|directory )~ ){0,3}
    (?> §[\w./-]*[\w/] (?: (?:,|,?~and)~§[\w./-]*[\w/] ){0,9} ) (?: ~(?:files?|folder|directory|dir|script)\b )?"""
_END = r"""(?: [.,;!?](?:~|$) | $ | ~(?: - | and(?!~\S+~from) | please|pls|for~me|since|because|as
    | from~the~(?:repo|project)\w* | from~§(?-i:[a-z/]+)(?!\.\w) )(?!\w) )"""
_DELETE = r"(?: delet(?:e|ing)|remov(?:e|ing)|rm|erase|drop|trash|bin|wipe|get~rid~of )"
_MOVE = r"(?: (?:renam|mov)(?:e|ing)|change~the~(?:name|extension)~of|mv|copy|cp|back~up|duplicate )"
_JUNK = r"(?: accident|mistake|left~?over|no~longer|not~needed|unused|obsolete|junk )"
FILING = _pattern(
    rf"""\b {_DELETE} ~{_FILES} {_END}
    | \b {_MOVE} ~{_FILES} (?: ~(?:to|into|as|under|over|up|§\S+|{_NEW})\b | {_END} )
    | \b put~{_FILES} ~(?:in|into|under)~ (?! (?:the~)?{MARKED_FILE.pattern} )
    | \b (?: (?:copy|backup|duplicate)~of | chmod~\S+ | permissions~(?:on|of) | execut\w+~bit~\w+ ) ~{_FILES}
    | {_FILES} ~(?:\w+~){{0,3}} (?: (?:executable|read-only) {_END} | \.\w+~(?:extension|suffix) )
    | (?: ^ | [.!?,]~ ) {_FILES} ~(?: can~go{_END} | belongs~(?:in|under) | (?:->|→)~{_NEW}$
        | (?:should|needs~to|can)~be~(?:called|named|renamed|moved|deleted|removed)
        | (?:is|are)~ .{{0,80}} \bmove~(?:it|them)~(?:there|to|into)\b
        | (?:is|are|was|were)~ [^.,;]{{0,30}} {_JUNK} .{{0,80}} \b(?: {_DELETE}~(?:it|them) | can~go )\b )
    | \b (?:call|rename|name)~it~(?:to~)? {_NO_SYMBOL} [\w./-]*\.[a-z]"""
)
_BY_TYPE = r"(?<!\w) \.\w+~files"
FILING_BY_TYPE = _pattern(
    rf"""\b (?: {_DELETE} | {_MOVE} ) ~(?: (?:all|the|both|two|three|these|those|old|stray|left~?over)~ ){{0,3}}
        \*? {_BY_TYPE} (?: ~(?:to|into|in|under)\b | {_END} )
    | {_BY_TYPE} ~(?:lying|left|are~{_JUNK}) .{{0,60}} \b(?: {_DELETE} | {_MOVE} ) ~them\b"""
)

# Names in code

RENAME = _pattern(r"\b (?: rename | call~it | be~(?:called|named|renamed) | change~the~name~of )~")
RESPELL = _pattern(r"\b (?: replace|typo|(?:mis)?spel\w+ ) \b .* \b (?: everywhere|throughout|in~(?:all|every)~file )")
WIDELY = _pattern(r"\b (?: everywhere|across|throughout|callers?|calls|uses|usages|references|imports ) \b")
SYMBOL = _pattern(
    r"\b(?: function|method|class|struct|constant|variable )\b | (?-i: \b[a-z]+[A-Z] | \w\(\) | (?<![§\w])\w+_\w )"
)
LOCAL = _pattern(r"\b (?: parameter|argument|local|key|column|heading ) \b")
