_boxkiln() {
  local program=${1/#\~\//$HOME/} current=$2 paths word
  COMPREPLY=()
  {
    read -r paths
    while read -r word _; do COMPREPLY+=("$word"); done
  } < <("$program" completion --words "${COMP_WORDS[@]:1:COMP_CWORD-1}" "$current" 2>/dev/null)
  case $paths,${#COMPREPLY[@]} in
    files,0) compopt -o default ;;
    files,*)
      compopt -o filenames
      mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$current")
      ;;
    folders,*) compopt -o dirnames ;;
  esac
}
complete -F _boxkiln boxkiln
