function __boxkiln_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l program (string replace -r '^~/' "$HOME/" -- $words[1])
    set -l lines ($program completion --words $words[2..] "$current" 2>/dev/null)
    set -l option (string match -r -- '^--[^=]*=' "$current")
    set -l value (string replace -r -- '^--[^=]*=' '' "$current")
    set -l found (printf '%s\n' $lines[2..] | string replace -f ' ' \t)
    switch "$lines[1]"
        case files
            set -a found (__fish_complete_path "$value")
        case folders
            set -a found (__fish_complete_directories "$value")
    end
    string join \n -- "$option"$found
end

complete -c boxkiln -f -a '(__boxkiln_complete)'
