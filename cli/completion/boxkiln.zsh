#compdef boxkiln

_boxkiln() {
  local -a lines described
  local result=1
  lines=("${(@f)$(${(Q)words[1]/#\~\//$HOME/} completion --words "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)}")
  compset -P '--[^=]#='
  described=("${(@)${(@)lines[2,-1]% }/ /:}")
  _describe boxkiln described && result=0
  case $lines[1] in
    files) _files && result=0 ;;
    folders) _files -/ && result=0 ;;
  esac
  return result
}

# From a folder of fpath, this file is itself the function.
if [[ $funcstack[1] == _boxkiln ]]; then _boxkiln "$@"; else compdef _boxkiln boxkiln; fi
