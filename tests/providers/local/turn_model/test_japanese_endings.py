"""Japanese sentence endings, on examples that a language model wrote and labelled. None is from a recorded call."""

import math

import pytest

from crosstalk.providers.local.turn_model.japanese import compute_ending_log_odds

CHANGES = """
注文の状況を教えてください 返品はできますか 営業時間は何時までですか 山田太郎です はい いいえ違います
まだ届いていないんですが 予約をキャンセルしたいんですけど ありがとうございました それで大丈夫です
送料はいくら 明日届くかな 担当の方に代わってもらえますでしょうか 色が違うんだよ 東京都港区 二人です
もう一度お願いします カードをなくしました 使い方がわからない 日曜日もやってるの 住所を変更したいのですが
以上です 赤いほうで 午後三時 そうですね 領収書は出ませんか 昨日の夜に注文しました 在庫あるか教えて
もういらないので 箱が壊れてた 失礼いたします うん 支払い方法は いつ届くんだっけ 三番 承知しました
別のサイズに交換できないでしょうか パスワードを忘れてしまいまして それでいいよ 電源が入りません
田中 なるほど 来週の火曜日がいいです どこに送ればいいの 解約したい 代引きでお願い ログインできないんですけれども
ちょっと高いですね 何日ぐらいかかります 結構です メールは来ていません クレジットカード じゃあそうする
駐車場ってありますかね わかりました 届いたのは別の商品でした また電話します 本当に困ってるんです 急いでるんだけど
それはどうして
""".split()
HOLDS = """
えーと 注文番号は 先週買った商品が あのー 返品について 昨日届いたんですけど 住所を 配送の件なんですが
それで 実はですね 私の 電話番号は090 もし在庫があれば 箱を開けたら 来週の月曜日に すみません 色が違っていて
サイズが合わないので ちょっと 名前は山田と 注文した えっとですね この 赤いのと 東京都 うーん それから
クレジットカードで メールを見たんですが 一つ目は 明日から 請求書とか なんか 届いた商品を確認したところ
もしもし キャンセルしたいんですけどその 母へのプレゼントなので 値段も高いし 支払いが済んでいるのに
ホームページに書いてある はい 三月の 交換か返金 できれば 先ほどお電話した者ですが 在庫がない場合は
一二三 でも 調べてみても お店より 注文しました つまり 店員さんに聞いたり 商品を使いながら 今日の午後 あと
引っ越しをしまして 配達の時間帯や たしか 説明書には
""".split()


@pytest.mark.parametrize("half", [0, 1])
def test_changes_rank_above_holds(half):
    changes, holds = ([compute_ending_log_odds(text) for text in texts[half::2]] for texts in (CHANGES, HOLDS))
    auc = (
        sum((change > hold) + (change == hold) / 2 for change in changes for hold in holds) / len(changes) / len(holds)
    )
    assert auc > 0.88


def test_probabilities_have_low_brier_score():
    errors = [
        (1 / (1 + math.exp(-compute_ending_log_odds(text))) - label) ** 2
        for label, texts in enumerate((HOLDS, CHANGES))
        for text in texts
    ]
    assert sum(errors) / len(errors) < 0.13


@pytest.mark.parametrize("text", ["注文番号は", "返品 でき ます か", "えーと", ""])
@pytest.mark.parametrize("punctuation", ["。", "、", "？", "… "])
def test_punctuation_is_ignored(text, punctuation):
    assert compute_ending_log_odds(text + punctuation) == compute_ending_log_odds(text.replace(" ", ""))
