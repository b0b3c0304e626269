"""English function words. gensim's own list would also drop `fire`, `computer`, `front` and `empty`."""

_BY_KIND = (
    "a an the this that these those some any each every all both other another such no",
    "i me my we us our you your he him his she her it its they them their there here",
    "itself himself herself themselves who whom whose which what where when while how",
    "am is are was were be been being has have had having do does did can could will would should may",
    "and or but nor so as if than then because not very too also just s t",
    "about above across after against along alongside among around at atop before behind below beneath",
    "beside between by down during for from in inside into near next of off on onto out outside over",
    "through to toward towards under underneath up upon with within without",
)
STOP_WORDS = frozenset(word for kind in _BY_KIND for word in kind.split())
